"""A spec in which each event writes three sections, so that half an event shows."""

from typing import Annotated

from daypack import Collection, Count, Item, Name, Spec, Sum, Totals


class Transfer(Item):
    book: Name
    amount: int


class Balance(Item):
    book: Name
    transfers: Annotated[int, Count()]
    total: Annotated[float, Sum("amount")]


debits = Totals("debits", Balance, of=Transfer, add_on="transfer.made", key="book", order="book", show=1)
credits = Totals("credits", Balance, of=Transfer, add_on="transfer.made", key="book", order="book", show=1)
recent = Collection("recent", Transfer, put_on="transfer.made", show=2)
spec = Spec("ledger", budget=4000, sections=[debits, credits, recent])
