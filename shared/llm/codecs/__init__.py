"""One codec per wire protocol. Codecs are pure: they do no I/O.

A route's codec reads the request into the conversation types, and keeps the body as it came. The
endpoint's codec writes the provider's request from that body if the protocols match, and otherwise
from the conversation. A relayed answer is decoded too, so that failover, usage and the cache treat
both alike.
"""
