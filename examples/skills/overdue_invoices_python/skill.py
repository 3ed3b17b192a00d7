import csv
import logging
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

from skillcell import SkillError, skill


@dataclass
class Invoice:
    number: str
    customer: str
    amount: Decimal
    days_late: int


@dataclass
class Report:
    invoices: list[Invoice]
    total: Decimal


@skill
def overdue_invoices(
    path: Path, as_of: date | None = None, first: Literal["oldest", "largest"] = "oldest"
) -> Report:
    """Lists the unpaid invoices that are past their due date.

    Args:
        path: A CSV file in the workspace, with the columns number, customer, due, amount and paid.
        as_of: The day to count from. The default is today.
        first: Which invoices come first.
    """
    with open("/workspace" / path, newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        missing = sorted({"number", "customer", "due", "amount", "paid"}.difference(reader.fieldnames or []))
        if missing:
            raise SkillError(
                f"{path} is not a ledger", code="BUSI_NOT_A_LEDGER", details={"missing": missing}
            )
        unpaid = [row for row in reader if row["paid"] != "yes"]
    logging.info("%d invoices are unpaid", len(unpaid))

    late = []
    for row in unpaid:
        days = ((as_of or date.today()) - date.fromisoformat(row["due"])).days
        if days > 0:
            late.append(Invoice(row["number"], row["customer"], Decimal(row["amount"]), days))
    late.sort(key=lambda invoice: invoice.days_late if first == "oldest" else invoice.amount, reverse=True)
    return Report(late, sum((invoice.amount for invoice in late), Decimal(0)))
