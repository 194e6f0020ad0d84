"""Questions as people ask them: a model words composed queries anew, and a round trip checks each wording."""

from evolve.rewording.reworder import Reworder, reword, untried, with_wordings
from evolve.rewording.store import WordingStore

__all__ = ["Reworder", "WordingStore", "reword", "untried", "with_wordings"]
