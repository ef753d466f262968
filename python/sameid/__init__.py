"""Is this the same person? Recognition from voices, faces or embeddings.

Names load on first use. ``__init__.pyi`` lists them, for type checkers and for the loader alike.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
