"""Compare the models in service, by what their nodes recorded and what people made of it."""
