//! Names that do not collide, from a seed.

use std::sync::{Arc, Mutex};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::lock;

/// Kubernetes' own choice for generated names: no vowels, so no words.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// The one source of chance. It is not fit for secrets.
#[derive(Clone, Debug)]
pub struct Random(Arc<Mutex<SmallRng>>);

impl Random {
    /// The same seed gives the same draws.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(SmallRng::seed_from_u64(seed))))
    }

    /// A source of its own, so that draws for one purpose do not shift those for another.
    pub fn split(&self) -> Self {
        Self::new(lock(&self.0).random())
    }

    /// Lower-case letters and digits.
    pub fn letters(&self, length: usize) -> String {
        let mut rng = lock(&self.0);
        (0..length).filter_map(|_| ALPHABET.choose(&mut *rng)).copied().map(char::from).collect()
    }
}
