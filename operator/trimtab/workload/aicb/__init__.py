"""AICB's files: workloads, which SimAI runs, and AIOB kernel profiles."""
