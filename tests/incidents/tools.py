from journal import admin


def states(journal):
    return [entry.state for entry in reversed(admin.list_intents(journal, limit=1000))]
