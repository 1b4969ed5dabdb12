# Answers as the model my-chat-model, on Chat, Responses and Messages.
emulateOpenAIChatModel: my-chat-model
useInputChunking: false
prompt:
  messages:
    - {role: system, content: Answer in British English.}
    - "{{messages}}"
inputParameters:
  messages: [{role: "", content: []}]
