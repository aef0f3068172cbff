"""Files to sentences, sentences to items, and items to scores and activations."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
