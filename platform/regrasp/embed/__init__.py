"""Embeds the de-identified frames of cameras with a pretrained backbone."""
