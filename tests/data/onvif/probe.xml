<Envelope xmlns="http://www.w3.org/2003/05/soap-envelope" xmlns:t="http://www.onvif.org/ver10/device/wsdl">
<Header><MessageID>urn:uuid:1</MessageID></Header>
<Body><Probe xmlns="http://schemas.xmlsoap.org/ws/2005/04/discovery"><Types>t:Device</Types>
<Scopes MatchBy="http://schemas.xmlsoap.org/ws/2005/04/discovery/rfc3986">onvif://www.onvif.org/name/%72ig</Scopes>
</Probe></Body></Envelope>
