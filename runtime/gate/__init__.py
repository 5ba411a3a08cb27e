"""The one way from a plan to a tool. Start reading at `gate.py`.

The path of a call:    gate, binding, authorization, decisions, approval, execution, reads, storage
People in that path:   amendments, batches, caller, misfits
Replay after a change: defaults, changes
A tool's exceptions:   failures, host_classes
The built-in calls:    built_in, admission, extraction, observation, questions, answering
Sub-plans:             delegation, sub_plans, lending
"""
