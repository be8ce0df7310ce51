# Any vision-language model, untrained. Name it with train.base=NAME, and its server with servers.NAME=URL.
models: [chat]
generate: {max_photographs: 200}
