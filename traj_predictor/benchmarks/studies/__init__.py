"""One module a study: a `Study` named STUDY, run under the module's name with dashes."""
