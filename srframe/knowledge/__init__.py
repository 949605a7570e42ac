"""Knowledge bases: entries, their retrieval, and the inference and reflection built on them."""

from srframe.knowledge.embedding import Embedder
from srframe.knowledge.entry import Entry, Ingredient
from srframe.knowledge.files import add_entries, load_entries, locate, read_base
from srframe.knowledge.index import KnowledgeIndex
from srframe.knowledge.learning import learn
from srframe.knowledge.retrieval import retrieved_terms
from srframe.knowledge.settings import KnowledgeSettings

__all__ = [
    "Embedder",
    "Entry",
    "Ingredient",
    "KnowledgeIndex",
    "KnowledgeSettings",
    "add_entries",
    "learn",
    "load_entries",
    "locate",
    "read_base",
    "retrieved_terms",
]
