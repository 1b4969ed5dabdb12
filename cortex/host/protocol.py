"""uvicorn's HTTP protocol, which by itself takes headers of any size."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 128 * 1024
"""Limit: Bytes of a request's first line and headers, on `cortex serve`. More get a 400."""


class BoundedHeadersProtocol(HttpToolsProtocol):
    """It counts whole reads, so the one in which the headers end may go past the limit."""

    _header_bytes = 0  # Since the last headers or piece of a body, so trailers count too.

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {MAX_HEADER_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)
