"""One module for each kind of model server, named as the `kind` in venues.toml.

To add a kind, add a module with one subclass of `base.Provider`, or of `openai.OpenAICompatible`.
`workers.settings` lists the other modules here, which all kinds share.
"""
