"""The process in which an isolated function runs. It is started as a script.

The first request is the pickled function, and each later one a call of it.
"""

import os
import pickle

from oneop.testing.backends.backend import BackendError
from oneop.testing.backends.calling import call


def _serve() -> None:
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the function prints must not get into the replies

    def reply(answer: object) -> None:
        replies.write(pickle.dumps(answer))
        replies.flush()

    name, pickled = pickle.load(requests)
    try:
        function = pickle.loads(pickled)
    except Exception as error:  # unpickling imports the user's modules
        reply(repr(error))
        return
    reply(None)
    while requests.peek(1):
        try:
            reply(call(function, name, *pickle.load(requests)))
        except BackendError as error:
            reply(error)


if __name__ == "__main__":
    _serve()
