"""The formula language: from text to terms, from terms to values, and from values to columns."""
