//! The end-to-end tests. They are one program, since each more would take as long again to link.

mod fake_cloud;
