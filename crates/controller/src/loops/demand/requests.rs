//! The status of a ProvisioningRequest. Its conditions are all that is kept of how far it has come.

use std::time::Duration;

use jiff::Timestamp;
use tenon_api::names::request::{ACCEPTED, BOOKING_EXPIRED, FAILED, PROVISIONED};
use tenon_api::{OptionalKind, ProvisioningRequest, ProvisioningRequestStatus, RequestClass, RequestPhase};
use tenon_model::{DemandFault, DemandRule};
use tenon_runtime::after;
use tenon_runtime::conditions::{ConditionEditor, ConditionStatus};

use crate::objects::ObjectExt;
use crate::state::demand::Outcome;

/// The reason of `Provisioned` while an attempt is under way. Any other means that there is none.
pub(super) const STARTING: &str = "NodesAreStarting";
const NOT_FOUND: &str = "CapacityIsNotFound";

/// What a request's status is to say. Each has a reason and a message.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Unchanged,
    NotYet(&'static str, String),
    Provisioned(&'static str),
    Failed(&'static str, String),
    BookingExpired(&'static str, &'static str),
}

/// When its booking ends, or else its wait for one.
pub(super) fn deadline(request: &ProvisioningRequest, booking_time: Duration) -> Timestamp {
    match request.condition(PROVISIONED).filter(|_| request.phase() == RequestPhase::Booked) {
        Some(provisioned) => after(provisioned.last_transition_time.0, booking_time),
        None => request.lifetime().map_or(Timestamp::MAX, |lifetime| after(request.created_at(), lifetime)),
    }
}

impl Verdict {
    pub(super) fn of(request: &ProvisioningRequest, outcome: Option<&Outcome>, is_overdue: bool) -> Self {
        if request.phase() == RequestPhase::Booked {
            let is_consumed =
                |it: &Outcome| it.demand.fault.is_none() && it.demand.count() == 0 && it.demand.consumers.is_empty();
            return match outcome.filter(|it| it.demand.rule == DemandRule::Booked) {
                Some(it) if is_consumed(it) => {
                    Self::BookingExpired("CapacityBookingConsumed", "all its pods are bound")
                }
                _ if is_overdue => Self::BookingExpired("CapacityReservationTimeExpired", "its room is no longer kept"),
                _ => Self::Unchanged,
            };
        }
        if is_overdue {
            return Self::Failed("Expired", "it was not provisioned in time".into());
        }
        let Some(outcome) = outcome else { return Self::Unchanged };
        match (&outcome.demand.fault, &outcome.shortfall) {
            (Some(DemandFault::Unlisted(_)), _) => Self::Unchanged,
            // Its spec cannot be changed, but a template may yet come or be mended.
            (Some(fault), _) if matches!(fault, DemandFault::TooMany(_)) || request.validate().is_err() => {
                Self::Failed("FailedToCreatePods", fault.to_string())
            }
            (Some(fault), _) => Self::NotYet("FailedToCheckCapacity", fault.to_string()),
            (None, Some(cause)) if request.is_tried_once() => Self::Failed(NOT_FOUND, cause.to_string()),
            (None, Some(cause)) => Self::NotYet(NOT_FOUND, cause.to_string()),
            // A pod that waits for it is bound as soon as its node is ready.
            (None, None) if outcome.ready < outcome.placed || !outcome.demand.consumers.is_empty() => {
                Self::NotYet(STARTING, "all its pods have room, on nodes that are not all ready yet".into())
            }
            (None, None) if request.class() == Some(RequestClass::CheckCapacity) => {
                Self::Provisioned("CapacityIsFound")
            }
            (None, None) => Self::Provisioned("CapacityIsProvisioned"),
        }
    }

    pub(super) fn report(&self, request: &ProvisioningRequest, now: Timestamp, status: &mut ProvisioningRequestStatus) {
        let mut editor =
            ConditionEditor { conditions: &mut status.conditions, generation: request.metadata.generation, now };
        // Kueue shows the other conditions only of a request that has been accepted.
        if *self != Self::Unchanged && !request.is(ACCEPTED) {
            editor.set(ACCEPTED, ConditionStatus::True);
        }
        match self {
            Self::Unchanged => {}
            Self::NotYet(reason, message) => editor.set(PROVISIONED, ConditionStatus::no(reason, message)),
            Self::Provisioned(reason) => {
                editor.set_true(PROVISIONED, reason, "all its pods have room on nodes that are ready")
            }
            Self::Failed(reason, message) => {
                editor.set(PROVISIONED, ConditionStatus::no(reason, message));
                editor.set_true(FAILED, reason, message);
            }
            Self::BookingExpired(reason, message) => editor.set_true(BOOKING_EXPIRED, reason, message),
        }
    }
}
