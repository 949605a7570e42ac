"""Language models: one client for every pipeline, and a built-in server behind it."""

from srframe.llm.client import Call, LlmClient
from srframe.llm.formulas import FormulaPrompter, FormulaSource
from srframe.llm.messages import LlmError, Message, Rejected, Reply, Request
from srframe.llm.replies import read_formula, read_json
from srframe.llm.service import client_for, driving_client
from srframe.llm.settings import LlmSettings

__all__ = [
    "Call",
    "FormulaPrompter",
    "FormulaSource",
    "LlmClient",
    "LlmError",
    "LlmSettings",
    "Message",
    "Rejected",
    "Reply",
    "Request",
    "client_for",
    "driving_client",
    "read_formula",
    "read_json",
]
