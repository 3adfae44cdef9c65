"""What SimAI users bring and expect: its input files, its table and flow models, and its result files."""
