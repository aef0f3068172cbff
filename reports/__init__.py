"""Altair charts and the HTML page, from the warehouse alone."""

from typing import TYPE_CHECKING

from agreebase._lazy import lazy_names

if TYPE_CHECKING:
    from agreebase.reports.page import write_report

__all__ = ["write_report"]
__getattr__ = lazy_names(__name__, {"write_report": "page"})
