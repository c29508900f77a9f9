"""Looking into models and changing them: summaries, checks, comparisons, edits, conversions and reports."""
