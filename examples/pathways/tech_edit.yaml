# A chat prompt.
prompt:
  messages:
    - {role: system, content: You edit software manuals. Answer with the edited text.}
    - {role: user, content: "{{text}}"}
