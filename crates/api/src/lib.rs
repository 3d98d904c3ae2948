//! The karpenter.sh resources and their validation.
