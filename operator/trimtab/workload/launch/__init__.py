"""What users start from and end with: launch scripts, model configs, and a layout as a framework's flags."""
