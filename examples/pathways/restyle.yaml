# With a toolDefinition, agents can call it.
prompt: "Put this in a {{style}} style:\n\n{{text}}"
inputParameters:
  style: plain
toolDefinition:
  - type: function
    function:
      name: RewriteText
      description: Say the same thing in another style.
      parameters:
        type: object
        properties:
          text: {type: string, description: What to restyle.}
          style: {type: string, description: "Such as formal, plain or playful."}
        required: [text]
