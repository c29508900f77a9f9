"""The first stage: files become one list of tokens, with directives obeyed and macros expanded."""
