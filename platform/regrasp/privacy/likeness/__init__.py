"""Whether plain numbers could be a picture or a sound. No name has a say in it."""
