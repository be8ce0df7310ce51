"""Any vision-language model, on a server or in this process, as pictures and text in and text out."""
