//! Works out what nodes really cost. It is pure, and knows only the model.

pub mod bill;
pub mod overlay;
