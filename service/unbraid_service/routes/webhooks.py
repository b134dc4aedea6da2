"""How an owner's events are faring, and the secret that signs them."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, Field

from unbraid_service import context
from unbraid_store.connection import shared
from unbraid_store.outbox import Deliveries, Outbox

router = APIRouter(tags=["Webhooks"])


class Webhooks(Deliveries):
    enabled: bool = Field(description="Whether the operator has listed any host.")
    hosts: list[str] = Field(description="Where events may go.")


class Secret(BaseModel):
    secret: str


Caller = Annotated[tuple[context.Context, str], Depends(context.of)]


@router.get("/webhooks")
def read_webhooks(caller: Caller) -> Webhooks:
    """How many events wait, were delivered and failed, with the last failures."""
    app, owner = caller
    hosts = app.settings.webhook_hosts.replace(",", " ").split()
    deliveries = Outbox(shared(app.settings.url)).deliveries(owner)
    return Webhooks(**dict(deliveries), enabled=bool(hosts), hosts=hosts)


@router.get("/webhooks/secret")
def read_webhook_secret(caller: Caller, response: Response) -> Secret:
    """What a receiver checks the signatures with."""
    return _secret(caller, response, rotate=False)


@router.post("/webhooks/secret")
def rotate_webhook_secret(caller: Caller, response: Response) -> Secret:
    """Make a new secret. For a day, events are signed with the one before it as well."""
    return _secret(caller, response, rotate=True)


def _secret(caller: Caller, response: Response, rotate: bool) -> Secret:
    app, owner = caller
    response.headers["Cache-Control"] = "no-store"
    return Secret(secret=Outbox(shared(app.settings.url)).secrets(owner, rotate)[0])
