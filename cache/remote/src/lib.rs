//! A client for the Remote Execution API.
