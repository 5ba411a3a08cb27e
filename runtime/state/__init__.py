"""What the plans of one run share: its set-up, its budget and the calls that it has made."""
