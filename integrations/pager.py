"""Deliver pages to `page_url`. It has a worker of its own, since Slack may be what is down."""

import logging

import httpx

from bot.ledger import Books
from bot.model import Letter
from bot.prose import plain
from bot.worker import NEVER, Worker

log = logging.getLogger(__name__)

RETRY = 15.0


class Pager(Worker):
    def __init__(self, books: Books, http: httpx.AsyncClient) -> None:
        super().__init__(books.clock)
        self._books, self._store, self._http = books, books.store, http
        books.listeners.append(lambda _: self.wake())

    async def step(self) -> float:
        for letter in self._store.outbox.pages():
            if letter.not_before <= self.clock():
                delivered = await self._send(letter)
                with self._store.transaction():
                    if delivered:
                        self._store.outbox.remove(letter)
                    else:
                        self._store.outbox.change(letter, not_before=self.clock() + RETRY)
        return min((letter.not_before for letter in self._store.outbox.pages()), default=NEVER)

    async def _send(self, letter: Letter) -> bool:
        assert letter.request_id
        cluster = self._store.requests[letter.request_id].cluster
        if (url := self._books.site.policy(cluster).page_url) is None:
            return True
        line = letter.lines[0]
        body = {
            "summary": plain(line.text),
            "severity": "critical",
            "cluster": cluster,
            "nodes": line.nodes,
            # A page is sent again rather than lost, so the receiver needs a way to tell.
            "dedup_key": f"drainbot-{letter.request_id}-{letter.id}",
            "dry_run": self._books.site.dry_run,
        }
        try:
            status = (await self._http.post(str(url), json=body)).status_code
        except httpx.HTTPError as error:
            # The URL is often a secret, so it stays out of the log.
            log.error("page_url cannot be reached: %s", type(error).__name__)
            return False
        if status >= 300:
            log.error("page_url answered %d", status)
        return status < 300
