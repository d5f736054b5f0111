"""The routes, and the factory that opens the journal for as long as the app runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, FastAPI, Header, HTTPException

from journal import InvalidInput, KeyConflict
from shop.jobs import Order, journal, ship
from shop.settings import Settings

routes = APIRouter()


@routes.post("/orders", status_code=202)
async def place(order: Order, idempotency_key: Annotated[str, Header()]) -> dict[str, str]:
    try:
        record = await ship.asubmit(order, key=idempotency_key)
    except KeyConflict:
        raise HTTPException(409, "that key was used for another order") from None
    except InvalidInput as error:
        raise HTTPException(422, str(error)) from None
    return {"state": record.state}


@routes.get("/orders/{key}")
async def look_up(key: str) -> dict[str, str | None]:
    with contextlib.suppress(InvalidInput):
        if record := await journal.aget("ship", key):
            return {"state": record.state, "parcel": record.result}
    raise HTTPException(404)


def create_app(given: Settings | None = None) -> FastAPI:
    settings = given or Settings.from_environment()

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Closing the journal ends the worker.
        async with asyncio.TaskGroup() as group, journal.open(settings.database):
            if settings.has_worker:
                group.create_task(journal.awork())
            yield

    app = FastAPI(lifespan=lifespan)
    app.include_router(routes)
    return app
