# A pathway with a model of its own. This one needs OPENAI_API_KEY, or a redirect.
model: oai-gpt54-mini
prompt: "Give the gist in {{sentences}} sentences:\n\n{{text}}"
inputParameters:
  sentences: 3
