"""regrasp's own rules, which its entry point registers."""

from regrasp.label.rules import actions, grasping, limits, outcomes, states, teleop
from regrasp.label.rules.extension import EvidenceRule

BUILT_IN = (
    EvidenceRule("contact", grasping.contact),
    EvidenceRule("slip", grasping.slip),
    EvidenceRule("failure", outcomes.failure),
    EvidenceRule("outcome", outcomes.outcome),
    EvidenceRule("state", states.phases),
    EvidenceRule("action", actions.actions),
    EvidenceRule("safety", limits.violations),
    EvidenceRule("teleop", teleop.flaws),
)
