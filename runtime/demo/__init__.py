"""The small office behind `bactrian demo`: mail, documents, a policy, two requests and recorded replies."""
