# A value gives a parameter its type and its default. A JSON Schema can say more.
prompt: |
  Put this into {{to}}{{#if from}} from {{from}}{{/if}}, in {{maxAlternatives}} way(s).
  {{#if preserveFormatting}}
  Keep its layout.
  {{/if}}
  {{#each tags}}
  It is about {{this}}.
  {{/each}}

  {{text}}
inputParameters:
  from: ""
  to: en
  preserveFormatting: true
  maxAlternatives: {type: integer, minimum: 1, default: 1}
  tags: {type: array, items: {type: string}, default: []}
