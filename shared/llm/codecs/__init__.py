"""One codec per wire protocol. Codecs are pure: they do no I/O."""
