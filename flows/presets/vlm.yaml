# A vision-language model, fine-tuned with LoRA: the truest questions about your own photographs.
models: [vlm]
on_cpu:
  train: {max_photographs: 1000}
  generate: {max_photographs: 200}
