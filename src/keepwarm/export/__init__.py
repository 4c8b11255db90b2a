"""A stored session in the forms that people and other programs read.

Both forms follow the session's present branch as it first was, so folding and compaction take nothing out of them.
"""
