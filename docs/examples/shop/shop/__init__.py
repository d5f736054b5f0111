"""A web app whose accepted orders are shipped, even if it is killed a moment later.

    SHOP_DATABASE=state/journal.db uvicorn --factory shop.app:create_app

A route only records the intent. A worker runs it, and takes over whatever an earlier process left
open. The worker lives in the app, unless SHOP_WORKER=no leaves that to other processes:

    journal worker state/journal.db --app shop.jobs:journal
"""
