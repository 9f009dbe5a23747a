//! What only a kernel of its own can show. Each test boots a virtual machine, so there are few.

mod kernel;
mod reboot;
mod selinux;
