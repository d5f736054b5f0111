"""A research agent that you can kill at any moment. It needs the extra `console`.

    uvicorn research_agent:app

Open http://localhost:8000, approve the report, and `kill -9` the server while it writes. Start it
again: the page reconnects, the report starts over, and the bill lists each call once.
`python research_demo.py` does all that for you.

The model is scripted, and bills a call when it has finished it. A real provider may also bill the
part of a call that the kill cut off.
"""

import asyncio
import contextlib
import json
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from journal import Intent, Journal, Rejected, current_intent

journal = Journal("research.db")
BILL = Path("bill.txt")

SCRIPT = {
    "plan": "moon, sun, coasts, weather",
    "read moon": "The Moon pulls the sea.",
    "read sun": "The Sun helps.",
    "read coasts": "Bays funnel the water.",
    "read weather": "Storms add a surge.",
}


async def model(task: str, notes: str = "") -> str:
    answer = SCRIPT.get(task, notes)
    for word in answer.split():
        await asyncio.sleep(0.15)
        await current_intent().aemit(word + " ")
    with BILL.open("a", encoding="utf-8") as bill:
        print(task, file=bill)
    return answer


@journal.operation("read")
async def read(intent: Intent, source: str) -> str:
    return await intent.astep("read", model, f"read {source}")


@journal.operation("research")
async def research(intent: Intent, topic: str) -> str:
    plan = await intent.astep("plan", model, "plan")
    notes = await intent.amap("read", read, plan.split(", "), concurrency=2)
    await intent.aemit(f"Read {len(notes)} sources on {topic}. Write the report?")
    if await intent.areceive(f"approval-{intent.id}", timeout=86_400) != "yes":
        raise Rejected("no one approved the report")
    return await intent.astep("write", model, "write", " ".join(notes))


async def page(request: Request) -> Response:
    record = await research.asubmit("tides", key="tides")  # A reload finds the same run.
    return HTMLResponse(PAGE.replace("RUN", str(record.id)))


async def approve(request: Request) -> Response:
    address = f"approval-{request.path_params['id']}"
    await journal.messages.asend(address, "yes", key=address)
    return Response(status_code=204)


async def events(request: Request) -> Response:
    seen = int(request.headers.get("Last-Event-ID", 0))  # A browser sends it when it reconnects.

    async def stream():
        yield "retry: 100\n\n"
        async for event in journal.afollow(request.path_params["id"], after=seen, heartbeat=2):
            if event is None:  # A server that is told to stop waits for its responses to end.
                return  # The browser reconnects.
            data = {"step": event.step, "text": event.value, "reset": event.reset}
            yield f"id: {event.cursor}\ndata: {json.dumps(data)}\n\n"
        yield f"event: bill\ndata: {json.dumps(BILL.read_text('utf-8').splitlines())}\n\n"

    return StreamingResponse(stream(), media_type="text/event-stream")


@contextlib.asynccontextmanager
async def lifespan(app: Starlette):
    async with asyncio.TaskGroup() as group, journal:
        group.create_task(journal.awork())  # Takes over whatever a killed server left open.
        yield


routes = [
    Route("/", page),
    Route("/{id:int}/approve", approve, methods=["POST"]),
    Route("/{id:int}/events", events),
]
app = Starlette(routes=routes, lifespan=lifespan)

PAGE = """<!doctype html><title>Research</title>
<button onclick="fetch('/RUN/approve', {method: 'POST'})">Approve</button>
<script>
  const steps = {}, events = new EventSource('/RUN/events');
  const line = step => steps[step] ??= document.body.appendChild(document.createElement('p'));
  events.onmessage = ({data}) => {
    const {step, text, reset} = JSON.parse(data);
    reset ? line(step).replaceChildren() : line(step).append(text);
  };
  events.addEventListener('bill', ({data}) => {
    line('bill').append('Paid for: ' + JSON.parse(data).join(', '));
    events.close();
  });
</script>"""
