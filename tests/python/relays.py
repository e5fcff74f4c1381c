"""What may lie between a site and its server: a link that fails, and an HTTP proxy."""

import contextlib
import socket
import threading


class Relay:
    """Passes connections on to a port. `allowance()` gives the bytes after which each is cut."""

    def __init__(self, port, allowance=lambda: float("inf")):
        self.target, self.allowance = port, allowance
        self.cuts = 0
        self.frozen = set()
        self.connections = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for end in [self.listener, *self.connections]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def freeze(self):
        """The connections so far go silent, and neither end is told."""
        self.frozen.update(self.connections)

    def greet(self, near):
        pass

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                try:
                    self.greet(near)
                    far = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    near.close()
                    continue
                self.connections += [near, far]
                left = [self.allowance()]
                for ends in ((near, far), (far, near)):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.pump, args=(*ends, left), daemon=True).start()

    def pump(self, source, sink, left):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and source not in self.frozen:
                left[0] -= len(data)
                if left[0] < 0:
                    self.cuts += 1
                    break
                sink.sendall(data)
        for end in (source, sink) if source not in self.frozen else ():
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy(Relay):
    """Answers CONNECT, and leads to the one port whatever is asked for."""

    def __init__(self, port, answer="200 OK"):
        self.requests, self.answer = [], answer
        super().__init__(port)

    def greet(self, near):
        request = b""
        while not request.endswith(b"\r\n\r\n") and (byte := near.recv(1)):
            request += byte
        self.requests.append(request.decode())
        near.sendall(f"HTTP/1.1 {self.answer}\r\n\r\n".encode())
