"""Checking a draft by rule. Only letter case, padding, accents, quoting and qualification are repaired.

Whatever else seems wrong is a finding, for the model or the caller to judge.
"""
