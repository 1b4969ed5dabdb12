# A chain: each step can read the one before it.
prompt:
  - "List every proper name in this:\n\n{{text}}"
  - "Reword the text below. Leave these names as they are: {{previousResult}}\n\n{{text}}"
