# The least that a pathway needs.
prompt: |
  Make this tighter and easier to read, and answer with the new text alone:

  {{text}}
