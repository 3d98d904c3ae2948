//! Taints, from the wire to the model.

use k8s_openapi::api::core::v1 as core;
use tenon_model::{Effect, Taint};

use crate::FieldError;
use crate::error::quoted;

/// The taints in a list. An error's field starts with the taint's index in brackets.
pub fn taints(list: &[core::Taint]) -> Result<Vec<Taint>, FieldError> {
    list.iter()
        .enumerate()
        .map(|(index, taint)| {
            let effect = effect(taint).map_err(|cause| FieldError::new(format!("[{index}].effect"), cause))?;
            Ok(Taint { key: taint.key.as_str().into(), value: taint.value.as_deref().unwrap_or("").into(), effect })
        })
        .collect()
}

pub(crate) fn effect(taint: &core::Taint) -> Result<Effect, String> {
    Effect::parse(&taint.effect)
        .ok_or_else(|| format!("{} is not one of NoSchedule, PreferNoSchedule and NoExecute", quoted(&taint.effect)))
}
