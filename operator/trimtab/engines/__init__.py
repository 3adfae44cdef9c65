"""Inference engines: each one's table format, loading rules, replica choice and launch flags."""

from trimtab.engines.registry import TABLE_KEYS, table_in, table_key

__all__ = ["TABLE_KEYS", "table_in", "table_key"]
